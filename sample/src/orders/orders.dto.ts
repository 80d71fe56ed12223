import { applyDecorators } from '@nestjs/common';
import { IsInt, Length, Max, Min, NotContains } from 'class-validator';

const IsPositiveInteger = () => applyDecorators(IsInt(), Min(1), Max(2 ** 31 - 1));

export class TransferDto {
  @IsPositiveInteger()
  from!: number;

  @IsPositiveInteger()
  to!: number;

  @IsPositiveInteger()
  amount!: number;
}

export class PlaceOrderDto {
  @IsPositiveInteger()
  account!: number;

  @Length(1, 200)
  @NotContains('\0', { message: 'item must not contain a null character' })
  item!: string;

  @IsPositiveInteger()
  price!: number;
}
